"""A trained model, which loads and predicts without the search or scikit-learn."""
