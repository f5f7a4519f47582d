"""Every model API, by the name that a suite gives under `provider`."""

from refbot.core.targets import Api
from refbot.providers.apis import anthropic, openai_chat, openai_responses
from refbot.providers.apis.dialect import Dialect

DIALECTS: dict[Api, Dialect] = {
    "openai": openai_chat.DIALECT,
    "openai-responses": openai_responses.DIALECT,
    "anthropic": anthropic.DIALECT,
}
