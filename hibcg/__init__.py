"""Learn and inspect coordination graphs in cooperative multi-agent RL."""
