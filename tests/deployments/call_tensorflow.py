"""Call the model `tiny` with tensorflow-serving-api. It reads the address, the key and the rows as JSON."""

import json
import sys

import grpc
import tensorflow as tf
from tensorflow_serving.apis import predict_pb2, prediction_service_pb2_grpc

call = json.load(sys.stdin)
request = predict_pb2.PredictRequest()
request.model_spec.name = "tiny"
request.inputs["x"].CopyFrom(tf.make_tensor_proto(call["rows"], tf.float32))
stub = prediction_service_pb2_grpc.PredictionServiceStub(grpc.insecure_channel(call["address"]))
answer = stub.Predict(request, 60, metadata=[("authorization", f"Bearer {call['key']}")])
print(json.dumps(tf.make_ndarray(answer.outputs["output_0"]).tolist()))
