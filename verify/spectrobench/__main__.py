from spectrobench.cli import main

raise SystemExit(main())
