"""The driver of the servo bus. `driver.ServoBus` is all that the control loop uses."""
