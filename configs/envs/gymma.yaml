extends: pettingzoo
env: gymma
