"""Attribution models. Each is one class behind `base.Model`, and one line in `registry`."""
