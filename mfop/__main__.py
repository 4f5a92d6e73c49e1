"""`python -m mfop` is the `mfop` command."""

import os
import sys

if __name__ == "__main__":
    # `python -m` puts the working directory first on sys.path, where it can shadow any module.
    working_directory = os.getcwd()
    if sys.path[0] == working_directory:
        del sys.path[0]
        if os.path.dirname(os.path.dirname(__file__)) == working_directory:
            # Worker processes import a checkout that is not installed from here.
            sys.path.append(working_directory)

    from mfop.cli import main

    main()
