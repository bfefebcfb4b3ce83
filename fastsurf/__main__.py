from fastsurf.cli import main

raise SystemExit(main())
