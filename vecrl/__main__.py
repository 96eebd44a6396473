from vecrl.cli import main

raise SystemExit(main())
