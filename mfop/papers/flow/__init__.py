"""The flow paper (Yang et al., 2025): multi-fidelity DeepONets for unsteady flow."""
