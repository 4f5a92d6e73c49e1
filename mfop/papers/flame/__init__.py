"""The flame paper (Zolfaghari et al.): MuFiNNs for flame geometry and burning velocity."""
