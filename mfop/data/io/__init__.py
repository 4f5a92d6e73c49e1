"""Readers and writers of spreadsheets, grids and meshes."""
