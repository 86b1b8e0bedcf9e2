"""The JSON API. Routes translate HTTP into calls of `app.services`, and decide nothing."""
