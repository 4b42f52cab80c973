add_module(device armdyno_cache)
embed_file(device k_builds "${PROJECT_SOURCE_DIR}/engine/builds.json")
embed_file(device k_server_supervisor server/supervise.sh)
