extends: sc2
env: smaclite
