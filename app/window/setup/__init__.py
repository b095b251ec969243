"""The tabs that configure an acquisition: Rig, Plan and Queue."""
