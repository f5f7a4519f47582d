import json, os, sys, urllib.request
case = json.load(sys.stdin)
messages = [{"role": "system", "content": open("prompt.md").read() * 2}, {"role": "user", "content": case["message"]}]
body = json.dumps({"model": "tiny", "messages": messages}).encode()
request = urllib.request.Request(os.environ["OPENAI_BASE_URL"] + "/chat/completions", body)
print(json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"])
