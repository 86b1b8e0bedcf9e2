"""The mathematics: arrays in, arrays out. Start at `jointpls_engine.methods.fitting.fit`.

Every algorithm works on a batch of problems that differ in their sample weights, so a fold or a
resample is one member of a batch, and a single fit is a batch of one. Shapes are written with

    B  members of the batch     N  samples     p, q  features of X and Y
    k  vectors side by side     G  groups      S     studies that have their own loadings
    J  blocks                   K  joint components
    C  candidate penalties, tried side by side on each member

and vectors lie along the last axis: loadings are (B, k, p), scores are (B, k, N). "Weights" are
those of samples. Whatever each block has of its own is a sequence in the order of the blocks.
SciPy is imported where it is used, so that workers start sooner.
"""
