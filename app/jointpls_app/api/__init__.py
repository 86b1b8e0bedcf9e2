"""The JSON API. Routes translate HTTP into calls of `jointpls_app.services`, and decide nothing."""
