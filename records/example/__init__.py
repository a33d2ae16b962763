"""The codec for `tf.train.Example` and `tf.train.SequenceExample`."""
