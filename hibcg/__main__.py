from hibcg.runners.cli import main

raise SystemExit(main())
