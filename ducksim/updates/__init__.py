"""What updaterd needs in the simulator: releases to practise on, and a service manager."""
