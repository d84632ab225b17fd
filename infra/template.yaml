AWSTemplateFormatVersion: "2010-09-09"
Transform:
  - AWS::LanguageExtensions
  - AWS::Serverless-2016-10-31
Description: sluice scores Amazon MSK topics with a model and stores every prediction in PostgreSQL exactly once.

Parameters:
  # `make deploy` reads these three from the pipeline file.
  Group:
    Type: String
    AllowedPattern: "[a-zA-Z0-9._-]+"
    Description: The pipeline's consumer group in `sluice run`. A topic's trigger uses GROUP-TOPIC.
  Topics:
    Type: CommaDelimitedList
    Description: The topics that the pipeline reads. Each gets a trigger.
  Ticks:
    Type: String
    AllowedValues: [ENABLED, DISABLED]
    Default: DISABLED
    Description: Whether to call the function every minute, so that windows close on a quiet stream.

  ClusterArn:
    Type: String
    AllowedPattern: "arn:aws[a-z-]*:kafka:[a-z0-9-]+:[0-9]{12}:cluster/.+/.+"
    Description: The MSK cluster.
  ScramSecretArn:
    Type: String
    Default: ""
    Description: The cluster's SASL/SCRAM secret. Leave it empty for IAM authentication.
  SubnetIds:
    Type: List<AWS::EC2::Subnet::Id>
    Description: Private subnets that reach the database, Secrets Manager and any model server.
  SecurityGroupIds:
    Type: List<AWS::EC2::SecurityGroup::Id>
    Description: Security groups that the database admits.
  DatabaseSecretArn:
    Type: String
    AllowedPattern: "arn:aws[a-z-]*:secretsmanager:.+"
    Description: An RDS secret with the user name and password. It may rotate.
  DatabaseUrl:
    Type: String
    Default: ""
    AllowedPattern: "|postgres(ql)?://(?!.*password=)[^@]+"
    ConstraintDescription: must look like postgres://HOST:5432/DATABASE?sslmode=require, without a user or a password
    Description: The address of the database or its proxy. Leave it empty if the secret has the host.
  EnvSecretArn:
    Type: String
    Default: ""
    Description: A secret whose keys become environment variables, for further settings and the pipeline's variables.
  KmsKeyArns:
    Type: CommaDelimitedList
    Default: ""
    Description: Your own keys that encrypt those secrets. A SCRAM secret always has one.

  StartingPosition:
    Type: String
    AllowedValues: [TRIM_HORIZON, LATEST]
    Default: TRIM_HORIZON
    Description: Where a group without offsets starts. LATEST leaves out what the topic already holds.
  TriggersEnabled:
    Type: String
    AllowedValues: ["true", "false"]
    Default: "true"
    Description: Turn the triggers off to move to `sluice run`, or to set their offsets.
  BatchSize:
    Type: Number
    MinValue: 1
    MaxValue: 10000
    Default: 10000
    Description: The most records in an event. Lower it for a slow model server.
  BatchingWindow:
    Type: Number
    MinValue: 0
    MaxValue: 300
    Default: 1
    Description: Seconds to gather records on a quiet stream.
  MemorySize:
    Type: Number
    MinValue: 256
    MaxValue: 10240
    Default: 1769
    Description: Megabytes. At 1769 the function has one whole core.
  Timeout:
    Type: Number
    MinValue: 10
    MaxValue: 840
    Default: 120
    Description: Seconds that an event may take.
  LogRetentionDays:
    Type: Number
    AllowedValues: [1, 3, 5, 7, 14, 30, 60, 90, 120, 150, 180, 365, 400, 545, 731, 1096, 1827, 2192, 2557, 2922, 3288, 3653]
    Default: 30
  AlarmTopicArn:
    Type: String
    Default: ""
    Description: An SNS topic to notify of alarms.
  LagThreshold:
    Type: Number
    MinValue: 1
    Default: 100000
    Description: The number of unread records that raises the lag alarm after ten minutes.

Conditions:
  UsesIam: !Equals [!Ref ScramSecretArn, ""]
  HasEnvSecret: !Not [!Equals [!Ref EnvSecretArn, ""]]
  HasKeys: !Not [!Equals [!Join ["", !Ref KmsKeyArns], ""]]
  HasAlarmTopic: !Not [!Equals [!Ref AlarmTopicArn, ""]]

Resources:
  Function:
    Type: AWS::Serverless::Function
    Properties:
      CodeUri: ../dist/lambda.zip
      Handler: bootstrap
      Runtime: provided.al2023
      Architectures: [x86_64] # ONNX Runtime has been seen to abort on arm64 Lambda
      MemorySize: !Ref MemorySize
      Timeout: !Ref Timeout
      Role: !GetAtt Role.Arn
      VpcConfig:
        SubnetIds: !Ref SubnetIds
        SecurityGroupIds: !Ref SecurityGroupIds
      LoggingConfig:
        LogGroup: !Ref Logs
      Environment:
        Variables:
          DATABASE_URL: !Ref DatabaseUrl
          SLUICE_DATABASE_SECRET: !Ref DatabaseSecretArn
          SLUICE_ENV_SECRET: !Ref EnvSecretArn
          ORT_DISABLE_TELEMETRY: "1"
      Events:
        Tick:
          Type: Schedule
          Properties:
            Schedule: rate(1 minute)
            Input: '{"records":{}}'
            State: !Ref Ticks

  Fn::ForEach::Triggers:
    - Topic
    - !Ref Topics
    # A retry limit, an age limit, a filter, a schema registry or a failure
    # destination would each let Lambda pass over records that were never stored.
    # Without them it retries an event until it succeeds, and keeps the order.
    - Trigger&{Topic}:
        Type: AWS::Lambda::EventSourceMapping
        Properties:
          FunctionName: !Ref Function
          EventSourceArn: !Ref ClusterArn
          Topics:
            - !Ref Topic
          AmazonManagedKafkaEventSourceConfig:
            ConsumerGroupId: !Sub "${Group}-${Topic}"
          StartingPosition: !Ref StartingPosition
          Enabled: !Ref TriggersEnabled
          BatchSize: !Ref BatchSize
          MaximumBatchingWindowInSeconds: !Ref BatchingWindow
          SourceAccessConfigurations: !If
            - UsesIam
            - !Ref AWS::NoValue
            - - Type: SASL_SCRAM_512_AUTH
                URI: !Ref ScramSecretArn
      Access&{Topic}:
        Type: AWS::IAM::RolePolicy
        Condition: UsesIam
        Properties:
          RoleName: !Ref Role
          PolicyName: !Sub "read-${Topic}"
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [kafka-cluster:DescribeTopic, kafka-cluster:ReadData]
                Resource: !Sub
                  - "${TopicArns}/${Topic}"
                  - TopicArns: !Join [":topic/", !Split [":cluster/", !Ref ClusterArn]]
              - Effect: Allow
                Action: [kafka-cluster:DescribeGroup, kafka-cluster:AlterGroup]
                Resource: !Sub
                  - "${GroupArns}/${Group}-${Topic}"
                  - GroupArns: !Join [":group/", !Split [":cluster/", !Ref ClusterArn]]

  Role:
    Type: AWS::IAM::Role
    Properties:
      AssumeRolePolicyDocument:
        Version: "2012-10-17"
        Statement:
          - Effect: Allow
            Principal:
              Service: lambda.amazonaws.com
            Action: sts:AssumeRole
      Policies:
        - PolicyName: sluice
          PolicyDocument:
            Version: "2012-10-17"
            Statement:
              - Effect: Allow
                Action: [logs:CreateLogStream, logs:PutLogEvents]
                Resource: !GetAtt Logs.Arn
              - Effect: Allow
                Action: secretsmanager:GetSecretValue
                Resource:
                  - !Ref DatabaseSecretArn
                  - !If [HasEnvSecret, !Ref EnvSecretArn, !Ref AWS::NoValue]
                  - !If [UsesIam, !Ref AWS::NoValue, !Ref ScramSecretArn]
              - !If
                - HasKeys
                - Effect: Allow
                  Action: kms:Decrypt
                  Resource: !Ref KmsKeyArns
                - !Ref AWS::NoValue
              - Effect: Allow
                Action: [kafka:DescribeCluster, kafka:DescribeClusterV2, kafka:GetBootstrapBrokers]
                Resource: !Ref ClusterArn
              - !If
                - UsesIam
                - Effect: Allow
                  Action: [kafka-cluster:Connect, kafka-cluster:DescribeClusterDynamicConfiguration]
                  Resource: !Ref ClusterArn
                - Effect: Allow
                  Action: kafka:ListScramSecrets
                  Resource: "*"
              # Lambda makes network interfaces as this role, and needs them on any resource.
              - Effect: Allow
                Action:
                  - ec2:AssignPrivateIpAddresses
                  - ec2:CreateNetworkInterface
                  - ec2:DeleteNetworkInterface
                  - ec2:DescribeNetworkInterfaces
                  - ec2:DescribeSecurityGroups
                  - ec2:DescribeSubnets
                  - ec2:DescribeVpcs
                  - ec2:UnassignPrivateIpAddresses
                Resource: "*"

  Logs:
    Type: AWS::Logs::LogGroup
    DeletionPolicy: Delete
    UpdateReplacePolicy: Retain
    Properties:
      RetentionInDays: !Ref LogRetentionDays

  ErrorsAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Events keep failing. Nothing is lost while the topic retains them; the function's log has the cause.
      Namespace: AWS/Lambda
      MetricName: Errors
      Dimensions: [{Name: FunctionName, Value: !Ref Function}]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 15
      DatapointsToAlarm: 3
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  LagAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: The function is falling behind a topic.
      Namespace: AWS/Lambda
      MetricName: OffsetLag
      Dimensions: [{Name: FunctionName, Value: !Ref Function}]
      Statistic: Maximum
      Period: 60
      EvaluationPeriods: 10
      Threshold: !Ref LagThreshold
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: ignore
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

  DeadLettersAlarm:
    Type: AWS::CloudWatch::Alarm
    Properties:
      AlarmDescription: Records were refused. `sluice dead-letters list` shows them.
      Namespace: sluice
      MetricName: DeadLetters
      Dimensions: [{Name: FunctionName, Value: !Ref Function}]
      Statistic: Sum
      Period: 60
      EvaluationPeriods: 1
      Threshold: 0
      ComparisonOperator: GreaterThanThreshold
      TreatMissingData: notBreaching
      AlarmActions: !If [HasAlarmTopic, [!Ref AlarmTopicArn], []]

Outputs:
  FunctionName:
    Value: !Ref Function
  LogGroup:
    Value: !Ref Logs
