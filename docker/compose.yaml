# See docs/install.md. Ports are published on the host's loopback alone.
name: vecrl

x-build: &build
  context: ..
  dockerfile: docker/Dockerfile
  args:
    CUDA: ${CUDA:-13}
    USER_ID: ${USER_ID:-1000}

x-trainer: &trainer
  init: true
  stop_grace_period: 1m # to finish the iteration and save it
  volumes: ["${PROJECT:-..}:/project", "kernels:/home/vecrl/.cache"]
  ports: ["127.0.0.1:8080:8080"]
  command: [vecrl, train, --task, Quadruped, --view, --view_host, 0.0.0.0]

services:
  cpu:
    <<: *trainer
    profiles: [cpu]
    build: {<<: *build, target: cpu}

  cuda:
    <<: *trainer
    profiles: [cuda]
    build: {<<: *build, target: cuda}
    ipc: host # for NCCL
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: all, capabilities: [gpu]}]

  tensorboard:
    build: {<<: *build, target: cpu}
    volumes: ["${PROJECT:-..}:/project:ro"]
    ports: ["127.0.0.1:6006:6006"]
    command: [tensorboard, --logdir, runs, --bind_all]

volumes:
  kernels:
