model_list:
  - model_name: tracerig-model
    litellm_params: { model: openai/tracerig-model, api_base: "${base_url}/v1", api_key: sk-dummy-upstream }
litellm_settings:
  callbacks: [otel]
