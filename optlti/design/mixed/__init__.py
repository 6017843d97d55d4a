"""Quick figures for the members of a family whose modes mix, from what all the members share."""
