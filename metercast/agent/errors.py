"""The one error that users see."""


class UserError(Exception):
    """A mistake that the user can put right. Its message names the file, line or key, and the remedy."""
