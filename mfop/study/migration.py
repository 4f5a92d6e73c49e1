"""The upgrade of a record's settings from format 1, which used class names, to type tags."""

from typing import Any

# Two classes of format 1 were named Recipe and two Layout, and a user's class may be too.
# The field names identify the two that have a new tag.
_PHYSICS_RECIPE_FIELDS = {
    "layout",
    "optimiser",
    "pairs",
    "cases",
    "edge_points",
    "functions",
    "adaptive",
    "march",
    "rescale",
    "relative",
    "condition_weight",
    "finish",
}
_NETWORK_LAYOUT_FIELDS = {"kind", "branch", "trunk", "head"}


def migrate_format_1_settings(value: Any) -> Any:
    """Return format 1 settings, or a value nested in them, in format 2."""
    if isinstance(value, list):
        return [migrate_format_1_settings(item) for item in value]
    if not isinstance(value, dict):
        return value

    settings = {name: migrate_format_1_settings(item) for name, item in value.items()}
    class_name = settings.get("type")
    field_names = settings.keys() - {"type"}
    if class_name == "Recipe" and field_names == _PHYSICS_RECIPE_FIELDS:
        settings["type"] = "PhysicsRecipe"
    if class_name == "Layout" and field_names == _NETWORK_LAYOUT_FIELDS:
        settings["type"] = "NetworkLayout"
    return settings
