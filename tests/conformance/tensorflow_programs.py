"""Graphcore's tutorials and feature examples for TensorFlow 1 and 2."""

from __future__ import annotations

from dataclasses import replace

from checks import WITH_DATA, Program, falls, number, prints

MNIST, FASHION, CIFAR, IMDB = (
    f"{WITH_DATA} keras-{name}" for name in ("mnist", "fashion", "cifar-10", "imdb")
)
SUCCEEDS = prints("Program ran successfully")
HELD_OUT = number("Held-out accuracy:", 0.5)
POPRUN = "poprun --num-instances=2 --num-replicas=2"
SAME_MODELS = (
    'python -c "from tensorflow import keras; '
    "a, b = (keras.models.load_model(f'instance_{n}.h5').get_weights() for n in (0, 1)); "
    "print('Same weights:', all((x == y).all() for x, y in zip(a, b)))\""
)


def tensorflow_programs(sdk_2: bool) -> list[Program]:
    version_1 = [*_version_1_tutorials(), *_version_1_examples()]
    version_2 = [*_version_2_tutorials(), *_version_2_examples(), *_inspecting(sdk_2), *_popdist(sdk_2)]
    return [
        *(replace(one, image="graphcore/tensorflow:1") for one in version_1),
        *(replace(one, image="tensorflow") for one in version_2),
    ]


def _version_1_tutorials() -> list[Program]:
    pipelining, basics = "tutorials/tensorflow1/pipelining", "tutorials/tensorflow1/basics"
    steps = [
        "step1_single_ipu.py",
        "answers/step2_sharding.py",
        "answers/step3_pipelining.py",
        "answers/step4_configurable_stages.py --splits dense128 dense64 dense32",
    ]
    halves = (falls("Mean loss: ", 0.5), SUCCEEDS)
    learns = (falls("Loss: ", 0.8), SUCCEEDS)
    return [
        *(Program(pipelining, f"{MNIST} {step} --steps 21", halves, 5120, 32) for step in steps),
        Program(
            pipelining,
            f"{WITH_DATA} --estimator-log keras-mnist answers/ipu_pipeline_estimator.py --steps 3200",
            (falls("loss = ", 0.5), SUCCEEDS),
            5120,
            32,
        ),
        Program(basics, f"{FASHION} tut1_porting_a_model/example_1.py", learns, 4096, 32),
        Program(basics, f"{FASHION} tut2_loops_data_pipeline/example_2.py", learns, 4096, 32),
        Program(
            "tutorials/tensorflow1/half_precision_training",
            f"{FASHION} float32_parameter_updates.py mixed",
            (prints("floating_point_behaviour.oflo is not simulated"),),
            512,
            32,
            cannot_pass="it asks the IPU to trap overflows, which is refused; it gets as far as that",
            exit_status=1,
        ),
    ]


def _version_1_examples() -> list[Program]:
    folder = "feature_examples/tensorflow"
    replication = f"{CIFAR} replication.py --steps 4 --iterations-per-step 20 --learning-rate 0.05"
    learns, halves = (falls("Average loss: ", 0.7),), (falls("Mean loss: ", 0.5),)
    shows_tensors = (falls("Mean loss: ", 0.8), prints("Activation key.*Gradient key"))
    return [
        Program(f"{folder}/replication", replication, learns, 2048, 32),
        Program(
            f"{folder}/replication", f"{replication} --replicas 4 --batches-to-accumulate 2", learns, 2048, 32
        ),
        Program(
            f"{folder}/pipelining", f"{MNIST} pipelining.py --repeat-count 10 --epochs 21", halves, 5120, 32
        ),
        Program(f"{folder}/sharding", "python simple_sharding.py", (prints(r"\[3\., 8\.\]"),)),
        Program(
            f"{folder}/ipuestimator",
            f"{CIFAR} ipu_estimator_cnn.py --epochs 4 --batches-per-step 16 --learning-rate 0.05",
            (number("Test accuracy:", 40),),
            2048,
            512,
        ),
        *(
            Program(f"{folder}/inspecting_tensors", f"{MNIST} {script}", shows_tensors, 5120, 32)
            for script in ("model.py", "pipelined_model.py --repeat-count 10 --epochs 10")
        ),
    ]


def _version_2_tutorials() -> list[Program]:
    folder = "tutorials/tensorflow2"
    learns = (falls("loss: ", 0.9), number("accuracy:", 0.3), SUCCEEDS)
    return [
        *(
            Program(
                f"{folder}/keras", f"{MNIST} completed_demos/completed_demo_{name}.py", learns, train, 2048
            )
            # The pipeline makes one update from 1,024 images, so it needs more of them.
            for name, train in {"ipu": 4096, "faster": 4096, "replicated": 4096, "pipelining": 8192}.items()
        ),
        *(
            Program(f"{folder}/keras", f"{MNIST} completed_example/main.py {flags}", learns, 6400, 1600)
            for flags in ("--use-ipu", "--use-ipu --pipelining")
        ),
        *(
            Program(
                f"{folder}/infeed_outfeed",
                f"{WITH_DATA} --score model keras-mnist completed_code/mnist_{kind}_feeds.py",
                (HELD_OUT,),
                4096,
                512,
            )
            for kind in ("with", "without")
        ),
        Program(
            f"{folder}/tensorboard",
            f"{WITH_DATA} --score m keras-mnist demo_code_only.py",
            (HELD_OUT,),
            20480,
            4096,
        ),
        Program(
            "simple_applications/tensorflow2/mnist",
            f"{MNIST} mnist_code_only.py",
            (falls("loss: ", 0.5), prints(r"Epoch 4/4")),
            4096,
            32,
        ),
    ]


def _version_2_examples() -> list[Program]:
    folder = "feature_examples/tensorflow2"
    return [
        *(
            # Guessing scores 0.69.
            Program(f"{folder}/embeddings", f"{IMDB} imdb{kind}.py", (number("loss:", -1, 0.2),))
            for kind in ("", "_sequential", "_single_ipu", "_single_ipu_sequential")
        ),
        *(
            Program(
                f"{folder}/ipu_estimator",
                f"{CIFAR} cifar10_ipu_{kind}.py --epochs 3",
                (number("Validation accuracy:", 30),),
                2048,
                512,
            )
            for kind in ("estimator", "estimator_replica", "pipeline_estimator")
        ),
        Program(
            f"{folder}/recomputation_checkpoints",
            "python recompute_lstm.py --seq-len 64",
            (number("loss:", 0),),  # it makes one update, on constant data
        ),
    ]


def _inspecting(sdk_2: bool) -> list[Program]:
    folder, run = "feature_examples/tensorflow2/inspecting_tensors", f"{MNIST} mnist.py --steps-per-epoch 200"
    if sdk_2:
        stops_there = prints("Only subclasses of Keras optimizer_v2.Optimizer")
        reason = "it needs Keras's classes in tensorflow.python.keras, which they left in TensorFlow 2.6"
        return [Program(folder, run, (stops_there,), 4096, 32, cannot_pass=reason, exit_status=1)]
    shows_tensors = (falls("loss: ", 0.8), prints("Gradients callback.*activations callback"))
    unpipelined = f"{run} --model-type Model --no-pipelining --outfeed-pre-accumulated-gradients"
    return [Program(folder, command, shows_tensors, 4096, 32) for command in (run, unpipelined)]


def _popdist(sdk_2: bool) -> list[Program]:
    folder, training = "feature_examples/tensorflow2/popdist", f"{POPRUN} {CIFAR} popdist_training.py"
    learns = falls("loss: ", 0.5)
    if sdk_2:
        return [
            Program(folder, f"{training} && {SAME_MODELS}", (learns, prints("Same weights: True")), 128, 32)
        ]
    return [
        Program(folder, training, (learns,), 256, 32),
        Program(folder, f"{POPRUN} {CIFAR} popdist_inference.py", (number("accuracy:", 0.4),), 256, 512),
    ]
