"""The services that promptfoo names and that have an OpenAI-compatible address."""

# By the start of a provider's id: the address, and the variable that holds the key.
COMPATIBLE = {
    "ai21": ("https://api.ai21.com/studio/v1", "AI21_API_KEY"),
    "aimlapi": ("https://api.aimlapi.com/v1", "AIML_API_KEY"),
    **dict.fromkeys(
        ("alibaba", "alicloud", "aliyun", "dashscope"),
        ("https://dashscope-intl.aliyuncs.com/compatible-mode/v1", "DASHSCOPE_API_KEY"),
    ),
    **dict.fromkeys(("azure", "azureopenai"), ("https://${AZURE_API_HOST}/openai/v1", "AZURE_API_KEY")),
    "cerebras": ("https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"),
    "cloudflare-ai": (
        "https://api.cloudflare.com/client/v4/accounts/${CLOUDFLARE_ACCOUNT_ID}/ai/v1",
        "CLOUDFLARE_API_KEY",
    ),
    "cohere": ("https://api.cohere.ai/compatibility/v1", "COHERE_API_KEY"),
    "cometapi": ("https://api.cometapi.com/v1", "COMETAPI_KEY"),
    "databricks": ("${DATABRICKS_WORKSPACE_URL}/serving-endpoints", "DATABRICKS_TOKEN"),
    "deepseek": ("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "docker": ("http://localhost:12434/engines/v1", ""),
    "fireworks": ("https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"),
    "google": ("https://generativelanguage.googleapis.com/v1beta/openai", "GOOGLE_API_KEY"),
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    **dict.fromkeys(("hf", "huggingface"), ("https://router.huggingface.co/v1", "HF_TOKEN")),
    "hyperbolic": ("https://api.hyperbolic.xyz/v1", "HYPERBOLIC_API_KEY"),
    "litellm": ("http://localhost:4000", "LITELLM_API_KEY"),
    "llamaapi": ("https://api.llama.com/compat/v1", "LLAMA_API_KEY"),
    "localai": ("http://localhost:8080/v1", ""),
    "minimax": ("https://api.minimax.io/v1", "MINIMAX_API_KEY"),
    "mistral": ("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "moonshot": ("https://api.moonshot.ai/v1", "MOONSHOT_API_KEY"),
    "novita": ("https://api.novita.ai/openai/v1", "NOVITA_API_KEY"),
    "nscale": ("https://inference.api.nscale.com/v1", "NSCALE_SERVICE_TOKEN"),
    "nvidia": ("https://integrate.api.nvidia.com/v1", "NVIDIA_API_KEY"),
    "ollama": ("http://localhost:11434/v1", ""),
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "perplexity": ("https://api.perplexity.ai", "PERPLEXITY_API_KEY"),
    "togetherai": ("https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    "vercel": ("https://ai-gateway.vercel.sh/v1", "VERCEL_AI_GATEWAY_API_KEY"),
    "xai": ("https://api.x.ai/v1", "XAI_API_KEY"),
}
_VERTEX = "https://aiplatform.googleapis.com/v1/projects/${VERTEX_PROJECT_ID}/locations/global/endpoints/openapi"
_BEDROCK = "https://bedrock-runtime.${AWS_REGION}.amazonaws.com/openai/v1"


def compatible_target(provider_id: str) -> dict[str, object] | None:
    """Return the target for a provider's id, or None if its service has no such address for that model."""
    service, _, model = provider_id.partition(":")
    model = model.removeprefix("chat:")
    if service == "vertex" and model.startswith("gemini"):
        command = ["gcloud", "auth", "print-access-token"]
        return {"provider": "openai", "base_url": _VERTEX, "api_key_command": command, "model": f"google/{model}"}
    address, key = COMPATIBLE.get(service, ("", ""))
    if service == "bedrock" and model.startswith("openai."):
        address, key = _BEDROCK, "AWS_BEARER_TOKEN_BEDROCK"
    if not (address and model):
        return None
    return {"provider": "openai", "base_url": address} | ({"api_key_env": key} if key else {}) | {"model": model}
