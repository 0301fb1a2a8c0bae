"""The defaults on data that they were not tuned on."""
