import sys

from loghandlers.cli.main import main

sys.exit(main())
