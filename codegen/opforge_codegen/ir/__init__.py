"""What a spec and its expressions mean, as frozen values that know no C, Python or YAML."""
