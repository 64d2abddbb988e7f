"""What stops a job before it has an answer."""


class Error(Exception):
    """Anything that laas refuses. It is never a verdict."""


class InputError(Error, ValueError):
    """The data, a plan or an argument is at fault. The message says where, and what to do."""


class RegistryError(Error):
    """The registry is absent, does not verify, or refuses the change."""
