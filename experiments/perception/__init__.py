"""The renders, sentences, training and scores behind `hcrl ask`."""
