"""The applications of graphcore/examples and of Optimum, each made as small as its own flags allow."""

from __future__ import annotations

from pathlib import Path

from checks import WITH_DATA, Program, falls, number, prints

BERT = (
    "run_pretraining.py --config demo_tiny_128 --training-steps 12 --learning-rate 0.004"
    " --disable-progress-bar"
)
# The flags of EIDF's lesson on several IPUs.
POPRUN = (
    'poprun --allow-run-as-root 1 --vv --mpi-global-args="--tag-output" --num-instances 2 --num-replicas 2'
)

APPLICATIONS = [
    Program("nlp/bert/pytorch", f"make && python {BERT}", (falls("total loss: ", 0.8),)),
    Program(
        "nlp/bert/pytorch",
        f"{POPRUN} --ipus-per-replica 4 python {BERT} --gradient-accumulation 10",
        (falls("total loss: ", 0.8),),
        ipus=16,
    ),
    Program(
        "nlp/gpt2/pytorch",
        "python train_gpt2.py --model gpt2-test --dataset generated --max-len 16 --batch-size 1 --epochs 4"
        " --ipus-per-replica 2 --layers-per-ipu 0 4 --matmul-proportion 0.2 0.2 --gradient-accumulation 5"
        " --optimizer AdamW --learning-rate 0.0002 --lr-schedule constant --lr-warmup 0 --num-workers 1"
        " --device-iterations 1 --enable-sequence-serialized true --serialized-seq-len 8 --remap-logit true",
        (prints("remap_tensor_ce.cpp is not compiled.*RemapCE"), falls("loss: ", 0.8)),
    ),
    Program(
        "vision/vit/pytorch",
        "python pretrain.py --config b16_in1k_pretrain --dataset generated --iterations 2 --epochs 6"
        " --hidden-size 32 --representation-size 32 --mlp-dim 64 --num-attention-heads 2"
        " --num-hidden-layers 4 --layers-per-ipu 1 1 1 1 --recompute-mid-layers 1 --num-labels 10"
        " --micro-batch-size 2 --gradient-accumulation 8 --replication-factor 1 --warmup-steps 1"
        " --learning-rate 0.02 --dataloader-workers 1",
        (falls("loss: ", 0.8),),
    ),
    Program(
        "vision/cnns/pytorch",
        f"{POPRUN} {WITH_DATA} cifar-10 train/train.py --data cifar10 --model resnet18 --epoch 6"
        " --precision 16.16 --optimizer sgd_combined --lr 0.01 --norm-type batch --micro-batch-size 2"
        " --gradient-accumulation 2 --dataloader-worker 1 --seed 0",
        (falls("Loss:", 0.8),),
        # It enlarges each image to 224 × 224.
        train=8,
        test=8,
    ),
    Program(
        "multimodal/CLIP/pytorch",
        # Its unit_test configuration lacks a setting that train.py reads.
        f"{WITH_DATA} captions train.py --config CLIP_ViT-B-32_cc3m --bpe_vocab_path data/bpe.gz"
        " --batch_size 10 --memory_size 2 --epochs 10 --warmup_epochs 1 --learning_rate 0.002"
        " --embed_dim 16 --transformer_width 16 --transformer_heads 2 --context_length 32 --vocab_size 2000"
        " --vision_width 64 --image_resolution 64 --grid_size 2 --dataloader_workers 1",
        (falls("loss: ", 0.9),),
        train=150,
        test=1,
        ipus=16,
    ),
    Program(
        "gnn/cluster_gcn/pytorch_geometric",
        f"{WITH_DATA} reddit node_classification_with_cluster_gcn_code_only.py",
        (falls("training loss: ", 0.5), prints("Epoch 9 ")),
    ),
    Program(
        "gnn/nbfnet/pytorch_geometric",
        f"{WITH_DATA} fb15k run_nbfnet.py -c configs/IndFB15k-237_v1.yaml",
        (falls("Training Loss: ", 0.5), number("test_MRR:", 0.5)),
    ),
    Program(
        "examples/language-modeling",
        "pip install optimum-graphcore==0.7.1 && HF_HUB_OFFLINE=1 HF_DATASETS_OFFLINE=1"
        f" {WITH_DATA} deberta run_mlm.py --config_name deberta --tokenizer_name deberta"
        " --ipu_config_name deberta --train_file deberta/train.txt --validation_file deberta/train.txt"
        " --do_train --n_ipu 2 --max_seq_length 16 --per_device_train_batch_size 8 --num_train_epochs 3"
        " --learning_rate 0.003 --dataloader_drop_last --logging_steps 10 --report_to none"
        " --output_dir tuned",
        (falls("'loss': ", 0.8),),
        writes=("tuned/pytorch_model.bin",),
    ),
]


def applications(checkout: Path) -> list[Program]:
    return [one for one in APPLICATIONS if (checkout / one.folder).is_dir()]
