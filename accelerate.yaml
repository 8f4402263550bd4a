# accelerate launch --config_file accelerate.yaml -m softtrees train ...
# For several machines, set num_machines and main_process_ip, and give each its own --machine_rank.
compute_environment: LOCAL_MACHINE
distributed_type: MULTI_GPU
num_processes: 2  # One for each GPU, over all machines.
num_machines: 1
machine_rank: 0
main_process_ip: 127.0.0.1
main_process_port: 29500
mixed_precision: "no"  # softtrees uses bf16 by itself where the hardware has it.
use_cpu: false
