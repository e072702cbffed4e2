"""TensorFlow 2.6 and Keras on simulated IPUs. Nothing is public under this name.

ipusim.sdk.import_hook loads `ipu` as tensorflow.python.ipu, and `keras_ipu` as keras.ipu.
"""
