"""Run gap tool packs as servers, each in its own environment."""
