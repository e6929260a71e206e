# For images, with or without a mission.
_target_: beacon_rl.train.networks.Cnn
channels: 16
width: 64
patch: null # pixels to a side; null leaves about 7 patches to a side of the image
