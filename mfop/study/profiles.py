"""The four profiles, which set the size of every data set and training run."""

from mfop.data.names import validate_choice
from mfop.project import PROFILES


def select_by_profile[Value](
    profile: str, *, smoke: Value, laptop: Value, reference: Value, paper: Value
) -> Value:
    """Return the value given for `profile`."""
    validate_choice("profile", profile, PROFILES)
    values = {"smoke": smoke, "laptop": laptop, "reference": reference, "paper": paper}
    return values[profile]
