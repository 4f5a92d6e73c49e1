"""The multi-step paper: physics-informed DeepONets with a transition network."""
