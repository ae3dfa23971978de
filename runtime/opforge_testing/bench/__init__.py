"""`opforge bench`: a pack's ops beside their own formulas in other frameworks."""
