"""The benchmark: megenginelite beside its peers. Run it with scripts/bench."""
