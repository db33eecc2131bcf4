# The classic character-level recipe: Tiny Shakespeare, a 0.8M-parameter GPT-2, plain AdamW in fp32.
data:
  split: position
  val_fraction: 0.1
  downloads:
    - url: https://raw.githubusercontent.com/karpathy/char-rnn/6f9487a6fe5b420b7ca9afb0d7c078e37c1d1b4e/data/tinyshakespeare/input.txt
      sha256: 86c4e6aa9db7c042ec79f339dcb96d42b0075e16b8fc2e86bf0ca57e2dc565ed
tokenizer: {kind: char, vocab_size: null}
model: {dropout: 0.1, pos_encoding: learned, norm: layernorm, mlp: gelu, qk_norm: false, init: normal}
pretrain:
  <<: &adamw
    {optimizer: adamw, weight_decay: 0.01, decay_all: true, beta2: 0.999, grad_clip: 0.0, mixed_precision: fp32,
     keep_best: false}
  max_iters: 3000
  learning_rate: 0.0003
  min_lr: 0.00003
  warmup_iters: 100
  schedule: cosine
  decay_fraction: 1.0
  eval_interval: 100
  windows: random
sft:
  <<: [*adamw, &constant {schedule: constant, warmup_iters: 0, replay_windows: 0, eval_interval: 50}]
  max_iters: 200
  batch_size: 4
  learning_rate: 0.0001
dpo: {<<: [*adamw, *constant], max_iters: 100, batch_size: 1, learning_rate: 0.00005, beta: 0.1, chosen_weight: 0.0}
grpo:
  {<<: [*adamw, *constant], max_iters: 100, learning_rate: 0.00005, beta: 0.04, temperature: 1.0,
   tasks: {sentence: {weight: 0}}}
eval: {max_new_tokens: 64}
