extends: hibcg
prior: flat
