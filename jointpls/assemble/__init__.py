"""From a request's datasets to an experiment: samples paired, features mapped and prepared."""
