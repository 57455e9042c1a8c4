env: smaclite
