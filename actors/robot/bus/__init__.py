"""The servo driver. The control loop uses only `driver.ServoBus`."""
