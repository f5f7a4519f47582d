- system: |-
    You sort messages from bank customers.
    Pick one label: pin, exchange, delivery or refund.
    A customer who wants money back is asking for a refund.
- user: "Is it possible for me to change my PIN number?"
- assistant: '{"label": "pin"}'
- user: "I am still waiting on my card?"
- assistant: '{"label": "delivery"}'
- user: "How long does it take to get a refund on something I bought?"
- assistant: '{"label": "refund"}'
- user: "What are the steps to change my PIN to something else?"
- assistant: '{"label": "pin"}'
- user: "What can I do if my card still hasn't arrived after 2 weeks?"
- assistant: '{"label": "delivery"}'
- user: "Please tell me how to get a refund for something I bought."
- assistant: '{"label": "refund"}'
- user: "In what way can I change my PIN and where do I need to be?"
- assistant: '{"label": "pin"}'
- user: "Do you know the rate of exchange?"
- assistant: '{"label": "exchange"}'
- user: "I have been waiting over a week. Is the card still coming?"
- assistant: '{"label": "delivery"}'
- user: "Can i cancel this purchase?"
- assistant: '{"label": "refund"}'
- user: "{{ message }}"
