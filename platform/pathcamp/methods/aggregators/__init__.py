"""From a bag of tile features to one vector. Each takes one bag at a time, so no answer depends on another's."""
