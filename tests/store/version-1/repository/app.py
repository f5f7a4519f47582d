import json
import os
import sys
import urllib.request

messages = [{"role": "system", "content": "Be brief."}, *json.load(sys.stdin)["messages"]]
body = json.dumps({"model": "tiny", "messages": messages}).encode()
with urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body) as response:
    print(json.load(response)["choices"][0]["message"]["content"])
