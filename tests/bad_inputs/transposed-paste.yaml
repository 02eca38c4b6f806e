x: np.array([[1, 2]]).T
