"""The live draft: model scores conditioned on labels, the phase decoder, and their cache."""
